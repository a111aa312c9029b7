import click


@click.group()
def main() -> None:
    """Removes merged git worktrees and archives finished lineage, reversibly."""
