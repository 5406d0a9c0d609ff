"""For each type of node, the launches of its forward and backward passes."""
