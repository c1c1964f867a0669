from tests.capture.importing.conftest import project  # noqa: F401
from tests.doctor.conftest import found, tools  # noqa: F401
