"""What scripts use beside a forest: R's tree, gbm, caret and boot."""
