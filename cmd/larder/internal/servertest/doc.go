// Package servertest tests the library and the command against the real S3 and
// HDFS servers of .ci/servers. It holds only tests.
package servertest
