"""Options and metrics, each defined once. Nothing heavy is imported, so that `--help` is instant."""
