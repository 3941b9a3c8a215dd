"""Image-text, sentence and CNN encoders."""
