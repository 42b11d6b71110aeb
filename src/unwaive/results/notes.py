"""The names of the properties in which a JUnit report says what its verdicts hide."""

# Of a suite: `MachineFacts`, as JSON. It also shows that the plugin wrote the notes below.
MACHINE = "unwaive.machine"

# Of a case. Each value is a detail for the evidence.
FAILED_ATTEMPT = "unwaive.failed-attempt"  # so if the case is a pass, it needed a retry
STRICT_XFAIL = "unwaive.strict-xfail"  # without the list's XFAIL, pytest would fail this pass
NO_SUBTEST_PASSED = "unwaive.no-subtest-passed"
SHARED_TEARDOWN = "unwaive.shared-teardown"  # of a fixture that it used, and that failed later
SCORES = "unwaive.scores"
SWEEP = "unwaive.sweep"  # a sweep ran it, and has recorded it
