"""Each operation as PyTorch does it."""

from operands import Operands
from peers.conv import Convolution
from peers.knn import Search
from peers.matmul import Product
from peers.rows import Rows
from peers.training import FUNCTIONS, Training
from programs import hone


def operands_for(answer: hone.Answer) -> Operands:
    match answer.problem.split()[0]:
        case "matmul":
            return Product(answer)
        case "conv":
            return Convolution(answer)
        case "knn" | "distances":
            return Search(answer)
        case name if name in FUNCTIONS or "residual=true" in answer.problem:
            return Training(answer)
    return Rows(answer)
