"""The stage view: a web page that shows a kernel's source beside every stage."""
