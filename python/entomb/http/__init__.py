"""An HTTP gateway, for callers on other hosts and in other languages. Run it with `python -m entomb.http`."""
