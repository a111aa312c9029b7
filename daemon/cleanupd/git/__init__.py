"""The one place that runs git, or reads its files."""
