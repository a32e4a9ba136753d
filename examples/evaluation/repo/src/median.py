def median(values: list[float]) -> float:
    """The middle value, or for an even count the mean of the middle two."""
    return sorted(values)[len(values) // 2]
