"""Tables, figures, the HTML report and the MLflow mirror, made from stored files alone."""
