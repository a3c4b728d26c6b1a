from collections import Counter


def winners(ballots):
    counts = Counter(ballots)
    most = max(counts.values())
    return sorted(choice for choice, votes in counts.items() if votes == most)


def shares(ballots, *, digits=0):
    total = len(ballots)
    return {choice: round(100 * votes / total, digits) for choice, votes in Counter(ballots).items()}


def turnout(ballots, voters):
    return len(ballots) / voters
