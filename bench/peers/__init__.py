"""Each operation as PyTorch does it."""

from operands import Operands
from peers.conv import Convolution
from peers.knn import Search
from peers.matmul import Product
from peers.rows import Rows
from programs import hone


def operands_for(answer: hone.Answer) -> Operands:
    kinds = {"matmul": Product, "conv": Convolution, "knn": Search, "distances": Search}
    operands: Operands = kinds.get(answer.problem.split()[0], Rows)(answer)
    return operands
