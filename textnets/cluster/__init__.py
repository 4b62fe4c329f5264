"""The only user of Ray. Ray takes seconds to import, so what small jobs need imports it late."""
