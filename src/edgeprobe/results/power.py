"""How much data a conclusion takes, and the words for having less."""

# The paper's guard. Tasks that are not independent count as one group.
FEWEST_GROUPS = 15
FEWEST_STEERING_TASKS = 12


def shortfall(count: int, what: str = "groups of tasks", fewest: int = FEWEST_GROUPS) -> str | None:
    """Say why so many are too few, or return None if they are enough."""
    return f"it takes {fewest} {what}, and this has {count}" if count < fewest else None


def caution(reason: str | None) -> str:
    """Return the sentence to add to an underpowered result's text, and nothing for any other."""
    if not reason:
        return ""
    return f" Underpowered: {reason}. On so little data even a small p is no conclusion."
