"""The contenders. Each is a program that reads the GATE_* variables of `gate worker`."""
