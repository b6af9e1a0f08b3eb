<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property><name>dfs.namenode.http-address</name><value>127.0.0.1:${larder.port}1</value></property>
  <property><name>dfs.datanode.hostname</name><value>127.0.0.1</value></property>
  <property><name>dfs.replication</name><value>3</value></property>
  <!-- Small blocks and pages, so that small tests cross their ends. -->
  <property><name>dfs.blocksize</name><value>1048576</value></property>
  <property><name>dfs.namenode.fs-limits.min-block-size</name><value>4096</value></property>
  <property><name>dfs.ls.limit</name><value>10</value></property>
  <!-- Quick restarts and block recovery. -->
  <property><name>dfs.heartbeat.interval</name><value>1</value></property>
  <property><name>dfs.namenode.safemode.extension</name><value>0</value></property>
  <property><name>dfs.namenode.safemode.min.datanodes</name><value>3</value></property>
  <property><name>dfs.namenode.redundancy.considerLoad</name><value>false</value></property>
  <!-- The only erasure code that three DataNodes are enough for. -->
  <property><name>dfs.namenode.ec.system.default.policy</name><value>XOR-2-1-1024k</value></property>
</configuration>
