// Chooses between C++ functions. Run it twice: the second run measures nothing.
#include <hone/hone.h>

#include <algorithm>
#include <iostream>
#include <random>

namespace {

// Sorts runs of that length by insertion, and merges them.
void MergeSort(hone::Parameters parameters, std::span<int> numbers) {
  if (std::ssize(numbers) <= parameters["run"]) {
    for (auto next = numbers.begin(); next != numbers.end(); ++next)
      std::rotate(std::upper_bound(numbers.begin(), next, *next), next, next + 1);
    return;
  }
  const size_t half = numbers.size() / 2;
  MergeSort(parameters, numbers.first(half));
  MergeSort(parameters, numbers.subspan(half));
  std::ranges::inplace_merge(numbers, numbers.subspan(half).begin());
}

hone::Status Run() {
  auto sort = hone::MakeTunable<void(std::span<int>)>(
      "sort", [](std::span<int> numbers) { return hone::anchor(numbers.size()); });
  sort.Add("standard", [](std::span<int> numbers) { std::ranges::sort(numbers); });
  sort.Add("merge", {{"run", {8, 32, 128}}}, MergeSort);

  std::vector<int> numbers(5000);
  std::ranges::generate(numbers, std::minstd_rand(std::random_device()()));
  HONE_ASSIGN_OR_RETURN(const hone::PickPtr pick, sort.Choose(numbers));
  HONE_RETURN_IF_ERROR(sort(numbers));
  std::cout << (std::ranges::is_sorted(numbers) ? "sorted" : "not sorted") << " by "
            << pick->strategy.name() << " after " << pick->trials.size() << " trials\n";
  return hone::OkStatus();
}

}  // namespace

int main() {
  const hone::Status status = Run();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
