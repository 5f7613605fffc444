"""Training and scoring. Scoring needs only the core; training needs torch and onnx too."""
