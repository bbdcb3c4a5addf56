test: host scale.cubin
	./host

host: host.cc
	$(CXX) -I"$(CUDA_HOME)/include" $< -lcuda -o $@

scale.cubin: scale.cu
	nvcc -cubin -gencode arch=compute_80,code=sm_80 $<
