"""The web UI in a notebook: reports, widgets, static figures and magics."""
