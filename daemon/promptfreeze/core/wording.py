"""Numbers as people read them."""


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    size = abs(amount)
    if 0 < size < 0.00005:
        return "under $0.0001"
    decimals = 4 if 0 < size < 0.01 else 2
    return f"{'-' if amount < 0 else ''}${size:,.{decimals}f}"


def tokens(count: int) -> str:
    return plural(count, "token")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(text: str, names: list[str]) -> str:
    return f"{text}: {', '.join(names)}" if names else text


def duration(seconds: float) -> str:
    for unit, size in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= 2 * size:
            return plural(round(seconds / size), unit)
    return plural(round(seconds), "second")
