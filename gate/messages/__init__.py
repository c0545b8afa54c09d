"""The messages of the contract, and the reading of untrusted bytes into them."""
