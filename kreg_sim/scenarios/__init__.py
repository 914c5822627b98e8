"""What is simulated: truths, designs, noise and the points where error is measured."""
