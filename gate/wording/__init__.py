"""Words for a calibrated probability, and the edits that bring a text into line with them."""
