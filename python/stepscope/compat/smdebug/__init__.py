"""smdebug's names over stepscope. docs/smdebug.md lists them, and where they differ on purpose."""
