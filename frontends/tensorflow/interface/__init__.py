"""What goes into a graph and what comes out: signatures, cuts, and the types of inputs."""
