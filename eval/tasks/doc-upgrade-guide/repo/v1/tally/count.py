from collections import Counter


def winner(ballots):
    counts = Counter(ballots)
    return min(counts, key=lambda choice: (-counts[choice], choice))


def shares(ballots, digits=0):
    return {choice: round(100 * votes / len(ballots), digits) for choice, votes in Counter(ballots).items()}
