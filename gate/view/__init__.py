"""What happened, for queries: an index of the gate's records on disk. It decides nothing.

`intake` alone writes it from records, and `retention` empties it. `cases`, `work` and `queue` read it,
and `limited` hides from them the agents that somebody may not see.
"""
