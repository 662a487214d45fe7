"""Other tools' interfaces over stepscope, under those tools' own module paths."""
