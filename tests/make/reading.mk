# What the command makes of a trace: names, places and the tree of ranges.
