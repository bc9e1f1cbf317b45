"""What tests share: cases, models, and the runtimes that judge them. No test imports another."""
