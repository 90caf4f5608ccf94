"""The three published methods beside their papers, and plain transcriptions of their equations."""
