"""Printing results as Markdown, ready for the docs."""


def heading(title, *columns):
    print(f"\n### {title}\n")
    line(*columns)
    line("---", *["---:"] * (len(columns) - 1))


def line(*cells):
    print(
        "|",
        " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )
