"""`gate demo`: a simulated agent, workers, reviewers and auditors around the real gate."""
