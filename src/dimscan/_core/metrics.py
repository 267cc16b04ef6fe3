"""The metric registry."""

METRICS = ("SMI", "SPN", "BMMI", "ASC", "AUROC")
