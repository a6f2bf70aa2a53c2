"""A command's result, as text for a model."""

from .. import Output, Result

_MOST_NOTES = 10
# A client may print the text on a terminal. Each control character becomes its picture, such as ␛, or U+FFFD.
_PICTURES = {code: 0x2400 + code for code in range(0x20) if chr(code) not in "\t\n"}
_PICTURES |= dict.fromkeys(range(0x7F, 0xA0), 0xFFFD)


def printable(data: bytes) -> str:
    return data.decode(errors="replace").replace("\r\n", "\n").translate(_PICTURES)


def report(result: Result, seconds: float) -> str:
    """The output, and then a line in brackets for each thing to know of it. The last says how it ended."""
    text = _text_of(result.stdout) + _text_of(result.stderr)
    notes = [
        f"reached the `{limit}` limit" for limit in result.limits_hit if limit not in ("wall", "output", "reclaim")
    ]
    notes += result.warnings
    notes += [f"network: {traffic.target}: {traffic.reason}" for traffic in result.network if traffic.reason]
    lines = [f"[{printable(note.encode())}]" for note in (*notes[:_MOST_NOTES], _ending_of(result, seconds))]
    return text + "\n".join(lines)


def _text_of(output: Output) -> str:
    gap = f"\n[{output.dropped} bytes left out]\n" if output.dropped else ""
    text = printable(output.data[: output.head]) + gap + printable(output.data[output.head :])
    return text and text.removesuffix("\n") + "\n"


def _ending_of(result: Result, seconds: float) -> str:
    if result.exit_code is not None:
        return f"exit code {result.exit_code}"
    if result.verdict == "signaled":
        return f"killed by {result.signal}"
    if result.verdict == "wall_limit":
        return f"timed out after {seconds:g} s; it and all that it started were killed"
    if result.verdict == "cancelled":
        return "cancelled"
    return f"killed at the `{result.verdict.removesuffix('_limit')}` limit"
