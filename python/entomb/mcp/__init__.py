"""An MCP server on stdio, whose tools work in one open sandbox: `python -m entomb.mcp [--config entomb.toml]`."""
