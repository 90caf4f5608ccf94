"""The model file, and writing files whole or not at all."""
