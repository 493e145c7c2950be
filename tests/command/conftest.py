from tests.pipeline.conftest import private_temporary_folder  # noqa: F401
