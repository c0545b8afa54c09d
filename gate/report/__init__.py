"""What the gate saved over a period, and which of two versions is better, from receipts."""
