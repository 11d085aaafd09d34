"""The parts of `planter run`: what was asked, running it here or on a server, and printing what came of it."""
