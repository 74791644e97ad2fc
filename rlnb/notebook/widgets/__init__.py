"""The base classes, JavaScript and CSS that every widget is built on."""
