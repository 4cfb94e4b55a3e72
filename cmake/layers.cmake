# The architecture: each directory with C++, and the directories that it may use, directly or through those. HEADERS
# allows single headers of other directories. CMakeLists.txt makes each layer a library, and cmake/check_layers.cmake
# checks the #include lines. A file belongs to the layer with the longest matching path.
add_layer(util)
add_layer(model USES util)
add_layer(protocol USES model)
add_layer(os USES util)
add_layer(transport USES util)
add_layer(config USES os)
add_layer(client USES protocol transport os)

add_layer(probes USES model os transport)
add_layer(agent/report USES model HEADERS "^probes/.*_facts\\.h$")
add_layer(agent/collect USES agent/report probes protocol)
add_layer(agent USES agent/collect client config)

add_layer(registry/fleet USES model)
add_layer(registry/scheduler USES registry/fleet)
add_layer(registry/state USES registry/scheduler)
add_layer(registry/store USES registry/state protocol transport os)
add_layer(registry/election USES registry/store)
add_layer(registry/web USES transport)
add_layer(registry/api USES registry/store client)
add_layer(registry/server USES registry/api registry/election registry/web config)

add_layer(cli/output USES client)
add_layer(cli/launch USES cli/output)
add_layer(cli/simulator USES client)
add_layer(cli/commands USES cli/launch cli/simulator agent)
add_layer(cli USES cli/commands)
