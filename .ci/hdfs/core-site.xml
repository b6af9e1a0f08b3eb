<?xml version="1.0" encoding="UTF-8"?>
<!-- A cluster on loopback. .ci/servers sets the larder.* properties. -->
<configuration>
  <property><name>fs.defaultFS</name><value>hdfs://127.0.0.1:${larder.port}0</value></property>
  <property><name>hadoop.tmp.dir</name><value>${larder.dir}</value></property>
  <property><name>ipc.client.connect.retry.interval</name><value>200</value></property>
</configuration>
