"""The typed configuration: one module per section, and `loading`, which reads and layers YAML files."""
