"""The parts of the SageMaker SDK that configure profiling. See docs/sagemaker.md."""
