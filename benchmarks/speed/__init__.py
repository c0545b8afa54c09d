"""Speed, as ratios within one run. `python -m benchmarks.speed` runs every part."""
