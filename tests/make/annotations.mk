# The libraries and packages that programs annotate themselves with.
