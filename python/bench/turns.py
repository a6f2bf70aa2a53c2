import statistics
from collections.abc import Callable


def compare(rates: dict[str, Callable[[], float]], goal: float, rounds: int = 5) -> None:
    """Prints the first of two rates over the second. They take turns, so a drift in speed falls on both."""
    first, second = rates
    ratios = []
    for number in range(rounds):
        measured = {name: rates[name]() for name in ((second, first) if number % 2 else (first, second))}
        ratios.append(measured[first] / measured[second])
        print(f"{first} {measured[first]:.0f}/s, {second} {measured[second]:.0f}/s: {ratios[-1]:.2f}x", flush=True)
    print(f"median {statistics.median(ratios):.2f}x; the goal is {goal}x")
