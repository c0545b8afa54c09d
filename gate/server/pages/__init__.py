"""The console: the pages for reviewers and operators."""
