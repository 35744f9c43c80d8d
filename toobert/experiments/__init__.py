"""The paper's four experiments. Nothing is imported here, so that `--help` stays quick."""
