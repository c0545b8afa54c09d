"""What the gate learns from outcomes: calibration, repair rates, drift, and each agent's standing."""
